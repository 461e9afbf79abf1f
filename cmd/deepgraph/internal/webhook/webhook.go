// Package webhook posts a queue's notices to a URL, signed as the Standard
// Webhooks specification says.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/deepgraph-go/deepgraph/queue"
)

// A Key signs notices.
type Key []byte

// These are the specification's bounds on a key's length.
const (
	minKey = 24
	maxKey = 64
)

// ParseKey reads a secret, which is a key in base64, with or without "whsec_" before it.
func ParseKey(secret string) (Key, error) {
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < minKey || len(key) > maxKey {
		return nil, fmt.Errorf(`it must be "whsec_" and %d to %d random bytes in base64`, minKey, maxKey)
	}
	return key, nil
}

// sign returns the value of the header webhook-signature.
func (k Key) sign(id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

// A Sender posts notices to one address.
type Sender struct {
	URL string
	Key Key
}

// client follows no redirect, since only the operator may choose where a notice goes.
var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// maxReply is how much of a response is read so that its connection can be used again.
const maxReply = 64 << 10

// Send is a [queue.Config.Notify]. Its errors leave out the URL, which may hold a secret.
func (s Sender) Send(ctx context.Context, n queue.Notice) error {
	body, err := json.Marshal(eventOf(n))
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.URL, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", n.ID)
	req.Header.Set("Webhook-Timestamp", timestamp)
	req.Header.Set("Webhook-Signature", s.Key.sign(n.ID, timestamp, body))
	res, err := client.Do(req)
	if err != nil {
		return withoutURL(err)
	}
	defer func() { _ = res.Body.Close() }()
	_, _ = io.CopyN(io.Discard, res.Body, maxReply) // The status is the answer.
	switch res.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("the receiver answered %d, and redirects are not followed: give --notify the final URL", res.StatusCode)
	}
	return fmt.Errorf("the receiver answered %d %s", res.StatusCode, http.StatusText(res.StatusCode))
}

func withoutURL(err error) error {
	if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
