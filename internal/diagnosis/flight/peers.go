package flight

import (
	"io"
	"path/filepath"

	"github.com/mpiguard/mpiguard/internal/diagnosis/report"
	"github.com/mpiguard/mpiguard/internal/process/launcher"
	"github.com/mpiguard/mpiguard/internal/process/peerlist"
)

// peersSuffix ends the name of the list of the ranks that keep records. Only a job with foreign ranks has one.
const peersSuffix = ".peers"

// ListPeers writes that list, which one rank does for the job. Without it, the foreign ranks only count as missing.
func ListPeers(dir, job string, peers peerlist.List) {
	_ = launcher.CreateFile(filepath.Join(dir, Stem(job, report.Host())+peersSuffix), []byte(peers.String()+"\n"))
}

// foreign returns the ranks of a job of that size which keep no records.
func (j Job) foreign(size int) peerlist.List {
	for _, stem := range j.stems {
		peers, err := readPeers(stem + peersSuffix)
		if err == nil {
			return peers.Others(size)
		}
	}
	return nil
}

func readPeers(path string) (peerlist.List, error) {
	file, err := openToRead(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	const bytesPerRank = 8
	text, err := io.ReadAll(io.LimitReader(file, bytesPerRank*largestJob))
	if err != nil {
		return nil, err
	}
	return peerlist.Parse(string(text))
}
