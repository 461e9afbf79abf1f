package shell

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestATranscriptKeepsBothEndsInWholeCharacters(t *testing.T) {
	for _, size := range []int{0, 10, keptAtEachEnd, 2*keptAtEachEnd - 4, 2*keptAtEachEnd + 8, 5 * keptAtEachEnd} {
		for _, chunk := range []int{7, 4096, 1 << 20} {
			for _, margin := range []string{"", "a", "ab"} {
				written := margin + strings.Repeat("😀", size/4) + margin
				var kept transcript
				for part := range slices.Chunk([]byte(written), chunk) {
					_, _ = kept.Write(part)
				}
				head, rest, cut := strings.Cut(kept.String(), "\n[... ")
				count, tail, _ := strings.Cut(rest, " bytes left out ...]\n")
				switch {
				case cut != (len(written) > 2*keptAtEachEnd), !cut && head != written:
					t.Errorf("of %d bytes it kept %d", len(written), len(kept.String()))
				case cut && (!strings.HasPrefix(written, head) || !strings.HasSuffix(written, tail) || count != fmt.Sprint(len(written)-len(head)-len(tail))):
					t.Errorf("of %d bytes in chunks of %d it kept %d and %d, and counted %s", len(written), chunk, len(head), len(tail), count)
				}
			}
		}
	}
}

func TestProgressIsBoundedAndAccountsForEveryByte(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent, skipped int64
		p := newProgress(func(o Output) {
			if strings.Trim(o.Text, "世") != "" || len(o.Text) > maxProgress {
				t.Errorf("an event has %d bytes: %.20q", len(o.Text), o.Text)
			}
			sent += int64(len(o.Text))
			skipped += o.Skipped
		})
		burst := []byte(strings.Repeat("世", 5000))
		const bursts = 2400
		for range bursts {
			_, _ = p.Write(burst[:1])
			time.Sleep(20 * time.Millisecond) // The clock is fake.
			_, _ = p.Write(burst[1:])
			time.Sleep(30 * time.Millisecond)
		}
		p.stop()
		if sent+skipped != int64(bursts*len(burst)) || sent > quickBytes+14*maxProgress {
			t.Errorf("in two minutes it sent %d bytes and skipped %d", sent, skipped)
		}
	})
}
