package main

import (
	"context"
	"fmt"
	"time"
)

// tenfold repeats the needle and the hold with small objects, at two sizes.
func tenfold(ctx context.Context, b *bench) error {
	var (
		sizes   = [2]int{b.count(50_000), 10 * b.count(50_000)}
		needles [2]pass
		floors  [2]time.Duration
		holds   [2]holding
		err     error
	)
	for i, size := range sizes {
		d, count := dataset{configMaps: size, payload: smallPayload}, number(size).String()
		if needles[i], floors[i], err = b.needle(ctx, fmt.Sprint("tenfold-needle-", size), d, labelNeedle, b.configMapMetadata); err != nil {
			return err
		}
		b.table.add("Needle time for "+count, plain(span(needles[i].took)).beside(span(floors[i])))
		b.table.add("Needle memory for "+count, plain(needles[i].peak))
		if holds[i], err = b.measureHold(ctx, fmt.Sprint("tenfold-hold-", size), d); err != nil {
			return err
		}
		b.table.add("Time to hold "+count, plain(span(holds[i].took)))
		b.table.add("Hold memory for "+count, plain(holds[i].peak))
	}
	b.table.add("Growth of needle time", atMost(growth(needles[0].took, needles[1].took), 12).beside(growth(floors[0], floors[1])))
	b.table.add("Growth of needle memory", atMost(growth(needles[0].peak, needles[1].peak), 1.2))
	b.table.add("Hold memory for each added object", atMost(byteCount(holds[1].peak-holds[0].peak)*(1<<20)/byteCount(sizes[1]-sizes[0]), 300))
	return nil
}

func growth[Q time.Duration | mebibytes](from, to Q) ratio { return ratio(float64(to) / float64(from)) }
