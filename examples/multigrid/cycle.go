package main

import "context"

// cycle improves u by one V-cycle. A rank whose block is empty makes the same calls, and its loops do nothing.
func (l *level) cycle(ctx context.Context) error {
	err := l.smooth(ctx)
	if err != nil || l.coarser == nil { // Smoothing solves for a single point.
		return err
	}
	if err := l.findResidual(ctx); err != nil {
		return err
	}
	if err := l.restrict(ctx); err != nil {
		return err
	}
	if err := l.coarser.cycle(ctx); err != nil {
		return err
	}
	if err := l.correct(ctx); err != nil {
		return err
	}
	return l.smooth(ctx)
}

// smooth makes two red-black Gauss-Seidel sweeps. A point reads only those of the
// other colour, so its value does not depend on where the blocks are cut.
func (l *level) smooth(ctx context.Context) error {
	for _, colour := range []int{0, 1, 0, 1} {
		if err := l.u.Exchange(ctx); err != nil {
			return err
		}
		for i := l.top; i < l.bottom; i++ {
			above, u, below, b := l.u.Row(i-1), l.u.Row(i), l.u.Row(i+1), l.b.Row(i)
			for k := 1 + (i+l.left+colour)%2; k <= l.columns; k += 2 {
				u[k] = (b[k] + above[k] + below[k] + u[k-1] + u[k+1]) / 4
			}
		}
	}
	return nil
}

func (l *level) findResidual(ctx context.Context) error {
	if err := l.u.Exchange(ctx); err != nil {
		return err
	}
	for i := l.top; i < l.bottom; i++ {
		above, u, below, b, r := l.u.Row(i-1), l.u.Row(i), l.u.Row(i+1), l.b.Row(i), l.r.Row(i)
		for k := 1; k <= l.columns; k++ {
			r[k] = b[k] + above[k] + below[k] + u[k-1] + u[k+1] - 4*u[k]
		}
	}
	return nil
}

// restrict gives the coarser level a weighted mean of the residual as its right-hand side, and a first guess of zero.
func (l *level) restrict(ctx context.Context) error {
	if err := l.r.Exchange(ctx); err != nil {
		return err
	}
	coarse := l.coarser
	clear(coarse.u.Data)
	for i := coarse.top; i < coarse.bottom; i++ {
		above, r, below, b := l.r.Row(2*i), l.r.Row(2*i+1), l.r.Row(2*i+2), coarse.b.Row(i)
		for k := 1; k <= coarse.columns; k++ {
			m := 2*(coarse.left+k) - l.left // This is the same point's index in a fine row.
			sides, corners := above[m]+below[m]+r[m-1]+r[m+1], above[m-1]+above[m+1]+below[m-1]+below[m+1]
			b[k] = r[m] + sides/2 + corners/4 // The weights add up to 4, as h*h is four times as large there.
		}
	}
	return nil
}

// correct adds the coarser level's solution, interpolated between the two nearest
// rows and columns. Where a fine row or column lies on a coarse one, the two are the same.
func (l *level) correct(ctx context.Context) error {
	coarse := l.coarser
	if err := coarse.u.Exchange(ctx); err != nil {
		return err
	}
	for i := l.top; i < l.bottom; i++ {
		above, below, u := coarse.u.Row((i+1)/2-1), coarse.u.Row(i/2), l.u.Row(i)
		for k := 1; k <= l.columns; k++ {
			before, after := (l.left+k)/2-coarse.left, (l.left+k+1)/2-coarse.left
			u[k] += (above[before] + above[after] + below[before] + below[after]) / 4
		}
	}
	return nil
}
