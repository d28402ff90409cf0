package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of times in /proc, which Linux fixes.
const clockTick = 10 * time.Millisecond

// procField returns a value from a file of "name: value" lines.
func procField(path, name string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(data)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func procNumber(path, name string) (float64, error) {
	value, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSuffix(value, " kB"), 64)
}

// peakMemory is the most that has been resident, the binary's own pages included.
func peakMemory(pid int) (mebibytes, error) { return residentMemory(pid, "VmHWM") }

func residentMemory(pid int, field string) (mebibytes, error) {
	kibibytes, err := procNumber(fmt.Sprintf("/proc/%d/status", pid), field)
	return mebibytes(kibibytes / 1024), err
}

func bytesRead(pid int) (float64, error) { return procNumber(fmt.Sprintf("/proc/%d/io", pid), "rchar") }

func cpuTime(pid int) (time.Duration, error) {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, err
	}
	// The fields after the command's name begin with the third; utime and stime are the 14th and 15th.
	_, rest, _ := strings.Cut(string(data), ") ")
	fields := strings.Fields(rest)
	if len(fields) < 13 {
		return 0, fmt.Errorf("/proc/%d/stat is too short", pid)
	}
	user, userErr := strconv.Atoi(fields[11])
	system, systemErr := strconv.Atoi(fields[12])
	return time.Duration(user+system) * clockTick, errors.Join(userErr, systemErr)
}

func hardware() string {
	model, err := procField("/proc/cpuinfo", "model name")
	if err != nil {
		model = runtime.GOARCH
	}
	kibibytes, _ := procNumber("/proc/meminfo", "MemTotal")
	return fmt.Sprintf("%d cores of %s and %.0f GiB", runtime.NumCPU(), model, kibibytes/(1<<20))
}
