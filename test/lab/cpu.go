package lab

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// APIServerCPU is the CPU time that the first apiserver has used. It reads /proc, since a scrape would add to it.
func (l *Lab) APIServerCPU() (used time.Duration) {
	l.T.Helper()
	pid, err := os.ReadFile(l.servers[0].Path + ".pid")
	l.Must(err)
	stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
	l.Must(err)
	// These are the fields utime and stime, in ticks of USER_HZ.
	const user, system, tick = 13, 14, 10 * time.Millisecond
	for _, field := range strings.Fields(string(stat))[user : system+1] {
		ticks, err := strconv.Atoi(field)
		l.Must(err)
		used += time.Duration(ticks) * tick
	}
	return used
}
