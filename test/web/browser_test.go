//go:build web

package web

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/flotilla-kv/flotilla/test/harness"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this `folder`")

const wide, narrow = 1360, 390

// A tab is a page in a headless Chromium.
type tab struct {
	*testing.T
	ctx context.Context
}

// open loads a page. The test fails if a script throws, or the browser blocks anything.
func open(t *testing.T, url string) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	browser, quit := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(browser)
	var listener sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		listener.Wait()
	})
	messages := chromedp.Console(ctx)
	listener.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if m.IsException() || m.Source == "security" {
				t.Errorf("the browser says: %v", m)
			}
		}
	})
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(wide, 800), chromedp.Navigate(url)))
	return tab{t, ctx}
}

func evaluate[T any](p tab, expression string) T {
	p.Helper()
	result, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	require.NoError(p, err, expression)
	return result
}

// awaitText waits until some element that is shown matches a selector, and holds a text.
func (p tab) awaitText(selector, want string) {
	p.Helper()
	require.NoError(p, harness.Await(func() error {
		text := evaluate[string](p, fmt.Sprintf(
			`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent).join("\n")`, selector))
		if !strings.Contains(text, want) {
			return fmt.Errorf("%s shows %q, and not %q", selector, text, want)
		}
		return nil
	}))
}

func (p tab) count(selector string) int {
	return evaluate[int](p, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

// look checks that the page fits a width, and saves its picture if the flag asks.
func (p tab) look(name string, width int64, scheme string) {
	p.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia,
		emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
	require.NoError(p, err)
	require.NoError(p, chromedp.Do(p.ctx, chromedp.EmulateViewport(width, 800)))
	require.LessOrEqual(p, evaluate[int64](p, "document.documentElement.scrollWidth"), width)
	if *screenshots != "" {
		picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
		require.NoError(p, err)
		require.NoError(p, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o600))
	}
}
