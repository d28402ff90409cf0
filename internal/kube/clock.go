package kube

import (
	"fmt"
	"net/http"
	"time"
)

// maxClockLead is well above the error of the estimate, which is one second
// plus the time that an answer takes.
const maxClockLead = time.Minute

// clockReading is the API server's time at one moment of our monotonic clock.
type clockReading struct{ server, local time.Time }

func (c *Client) readClock(response *http.Response) {
	if server, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		c.clock.Store(&clockReading{server, time.Now()})
	}
}

// CheckClock fails if this machine's clock is ahead of the API server's, as last
// seen by Discover. Deadlines rest on the server's timestamps, so a clock that
// has jumped would make everything due at once.
func (c *Client) CheckClock() error {
	reading := c.clock.Load()
	if reading == nil {
		return nil
	}
	if lead := time.Since(reading.server) - time.Since(reading.local); lead > maxClockLead {
		return fmt.Errorf("this machine's clock is %s ahead of the API server's", lead.Round(time.Second))
	}
	return nil
}
