package main

import (
	"context"
	"time"
)

const (
	labelNeedle = "object.metadata.labels.group == '0'"
	dataNeedle  = "object.data.group == '0'"
)

// needle measures a pass that finds 1% due, and then the floor.
func (b *bench) needle(ctx context.Context, profile string, d dataset, condition string, page lister) (p pass, floor time.Duration, err error) {
	if p, err = b.measurePass(ctx, passPlan{profile: profile, data: d, condition: condition, due: 1, args: unlimited()}); err == nil {
		floor, err = b.bareNeedle(ctx, d, page)
	}
	return p, floor, err
}

func needleByLabel(ctx context.Context, b *bench) error {
	d := dataset{configMaps: b.count(50_000), payload: usualPayload}
	p, floor, err := b.needle(ctx, b.table.row, d, labelNeedle, b.configMapMetadata)
	if err != nil {
		return err
	}
	b.table.add("Time for "+number(d.configMaps).String(), plain(span(p.took)).beside(span(floor)))
	b.table.add("Against the floor", atMost(ratio(p.took.Seconds()/floor.Seconds()), 2.5))
	b.table.add("Peak memory", atMost(p.peak, 70))
	return nil
}

func needleByData(ctx context.Context, b *bench) error {
	d := dataset{configMaps: b.count(50_000), payload: usualPayload}
	p, floor, err := b.needle(ctx, b.table.row, d, dataNeedle, b.wholeConfigMaps)
	if err != nil {
		return err
	}
	b.table.add("Time for "+number(d.configMaps).String(), plain(span(p.took)).beside(span(floor)))
	b.table.add("Peak memory", atMost(p.peak, 90))
	return nil
}
