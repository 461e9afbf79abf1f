package confine

import (
	"fmt"
	"strings"
	"testing"
)

func TestALandlockThatLetsSignalsOutIsRefused(t *testing.T) {
	for version := 1; version <= 5; version++ {
		err := checkVersion(version)
		if !strings.Contains(fmt.Sprint(err), "install bubblewrap, or use Linux 6.12") {
			t.Errorf("version %d gave %v", version, err)
		}
	}
	for version := 6; version <= 7; version++ {
		err := checkVersion(version)
		if err != nil {
			t.Errorf("version %d gave %v", version, err)
		}
	}
}
