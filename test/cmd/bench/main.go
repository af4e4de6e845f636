// Command bench times the product beside its alternatives. The two sides of each row take turns in one run, so their
// ratio holds on a busy machine, where the times themselves do not.
package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/sandbox-identity/sandbox-identity/test/rig"
)

func main() {
	if statuses := os.Getenv(floorVariable); statuses != "" {
		runFloor(statuses)
		return
	}
	rig.RunSample(0, func(ctx context.Context, sandbox *rig.Sandbox) error {
		var rows []row
		for _, measure := range []func(context.Context, *rig.Sandbox) ([]row, error){measureSwitch, measureClients} {
			measured, err := measure(ctx, sandbox)
			if err != nil {
				return err
			}
			rows = append(rows, measured...)
		}
		return show(rows)
	})
}

// row is one figure beside its baseline.
type row struct {
	name, baselineName string
	value, baseline    time.Duration
}

// step does one operation, and returns how long the part that counts took.
type step func(context.Context) (time.Duration, error)

func timed(operation func(context.Context) error) step {
	return func(ctx context.Context) (time.Duration, error) {
		start := time.Now()
		err := operation(ctx)
		return time.Since(start), err
	}
}

// comparison holds the sorted times of the product and of its baseline.
type comparison [2][]time.Duration

// compare runs both steps in each round, in alternating order. A tenth more rounds come first, to warm up.
func compare(ctx context.Context, name string, rounds int, product, baseline step) (comparison, error) {
	fmt.Fprintf(os.Stderr, "==> %s: %d rounds\n", name, rounds)
	var times comparison
	for round := -max(2, rounds/10); round < rounds; round++ {
		for turn := range 2 {
			side := (round + turn) & 1
			ctx, cancel := context.WithTimeout(ctx, rig.Patience)
			took, err := [2]step{product, baseline}[side](ctx)
			cancel()
			if err != nil {
				return times, fmt.Errorf("%s, %s: %w", name, [2]string{"the product", "the baseline"}[side], err)
			}
			if round >= 0 {
				times[side] = append(times[side], took)
			}
		}
	}
	slices.Sort(times[0])
	slices.Sort(times[1])
	return times, nil
}

func (c comparison) row(name, baselineName string, percentile int) row {
	at := len(c[0]) * percentile / 100
	return row{name: name, baselineName: baselineName, value: c[0][at], baseline: c[1][at]}
}

func show(rows []row) error {
	fmt.Printf("\n%s/%s, %d cores, %s. Medians, unless a row says otherwise.\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "MEASURE\tTIME\tBASELINE\tITS TIME\tRATIO")
	for _, r := range rows {
		fmt.Fprintf(table, "%s\t%.2f ms\t%s\t%.2f ms\t%.2f\n",
			r.name, r.value.Seconds()*1000, r.baselineName, r.baseline.Seconds()*1000, float64(r.value)/float64(r.baseline))
	}
	return table.Flush()
}
