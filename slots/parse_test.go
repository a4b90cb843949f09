package slots

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestParseGivesTheFewestRanges(t *testing.T) {
	for text, want := range map[string]string{
		"0-4000,5000":         "0-4000,5000",
		"5000 , 0 - 4000 ,7":  "0-4000,5000",
		"10-20,15-30,31,7,7":  "7,10-31",
		"16383,0-16383,08-09": "0-16383",
	} {
		got, err := Parse(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got.String())
	}
}

func TestParseNamesTheBadPart(t *testing.T) {
	for text, want := range map[string]string{
		" ":         "no slots",
		"1,,2":      "comma",
		"1,x,2":     `"x" is not a slot`,
		"1,-5":      `"-5" is not a slot`,
		"5-":        `"5-" is not a slot`,
		"1-2-3":     `"1-2-3" is not a slot`,
		"1 2":       `"1 2" is not a slot`,
		"1,0-16384": `"0-16384" goes past`,
		"65536":     `"65536" goes past`,
		"1,9-3":     `"9-3" ends before`,
	} {
		_, err := Parse(text)
		require.ErrorContains(t, err, want, text)
	}
}
