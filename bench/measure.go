package main

import (
	"runtime"
	"slices"
	"time"
)

// interleave takes a sample from each in turn, for some rounds, and returns
// each one's median. Whatever else the machine does thus hits them alike.
func interleave(rounds int, samplers ...func() float64) []float64 {
	samples := make([][]float64, len(samplers))
	for range rounds {
		for i, sample := range samplers {
			runtime.GC()
			samples[i] = append(samples[i], sample())
		}
	}
	medians := make([]float64, len(samplers))
	for i := range samples {
		medians[i] = median(samples[i])
	}
	return medians
}

func median(samples []float64) float64 {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// repeated warms run up, and returns a sampler of its mean seconds over long
// enough to include its share of garbage collection.
func repeated(run func()) func() float64 {
	run()
	return func() float64 {
		start := time.Now()
		n := 0
		for ; time.Since(start) < 150*time.Millisecond; n++ {
			run()
		}
		return time.Since(start).Seconds() / float64(n)
	}
}

func seconds(run func()) float64 {
	start := time.Now()
	run()
	return time.Since(start).Seconds()
}

// duration formats seconds to three digits.
func duration(s float64) string {
	d := time.Duration(s * 1e9)
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
