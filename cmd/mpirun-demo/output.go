package main

import (
	"cmp"
	"image"
	"image/color"
	"image/png"
	"os"

	"github.com/mpiguard/mpiguard/comm"
	"github.com/mpiguard/mpiguard/file"
)

const cellBytes = 8

// writeGrid writes the cells as float64, row by row.
func (p *plate) writeGrid(name string) error {
	f, err := file.Open(p.comm, name, file.WriteOnly|file.Create)
	if err != nil {
		return err
	}
	_, err = file.WriteAtAll(f, p.grid(), int64(p.first*p.size*cellBytes))
	if err == nil {
		err = f.Truncate(int64(p.size * p.size * cellBytes))
	}
	return cmp.Or(err, f.Close())
}

func (p *plate) writePicture(name string) error {
	peak, err := p.hottest()
	if err != nil {
		return err
	}
	shades := make([]uint8, len(p.grid()))
	for i, cell := range p.grid() {
		if cell > 0 {
			shades[i] = uint8(255 * (cell / peak))
		}
	}
	counts := make([]int, p.comm.Size())
	for rank := range counts {
		_, rows := rowsOf(rank, len(counts), p.size)
		counts[rank] = rows * p.size
	}
	picture := &image.Paletted{}
	if p.comm.Rank() == 0 {
		picture = image.NewPaletted(image.Rect(0, 0, p.size, p.size), glow())
	}
	err = comm.Gatherv(p.comm, shades, picture.Pix, counts, 0)
	if err != nil || p.comm.Rank() != 0 {
		return err
	}
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	return cmp.Or(png.Encode(f, picture), f.Close())
}

// glow runs from black through red and yellow to white.
func glow() color.Palette {
	palette := make(color.Palette, 256)
	for i := range palette {
		ramp := func(start int) uint8 { return uint8(min(max(3*i-start, 0), 255)) }
		palette[i] = color.RGBA{ramp(0), ramp(255), ramp(510), 255}
	}
	return palette
}
