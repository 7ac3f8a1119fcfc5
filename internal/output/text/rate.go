package text

import "fmt"

// Rate words a figure with as many digits as matter: "<0.1", "0.4", "12".
func Rate(x float64) string {
	switch {
	case x > 0 && x < 0.05:
		return "<0.1"
	case x < 9.95:
		return fmt.Sprintf("%.1f", x)
	default:
		return fmt.Sprintf("%.0f", x)
	}
}
