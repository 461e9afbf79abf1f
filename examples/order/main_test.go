package main

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/deepgraph-go/deepgraph/checkpoint"
)

func TestOrdersAreShippedOrCancelledOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var got []string
		err := run(t.Context(), new(checkpoint.Memory), 24*time.Hour, func(order string, journal []string) {
			got = append(got, fmt.Sprintf("%s by %v: %q", order, time.Since(start), journal))
		})
		want := []string{
			`prompt by 48h0m0s: ["paid 1200 cents" "shipped"]`,
			`late by 48h0m0s: ["reminded" "paid 4850 cents" "shipped"]`,
			`unpaid by 168h0m0s: ["reminded" "cancelled"]`,
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v\nwant %q", got, err, want)
		}
	})
}
