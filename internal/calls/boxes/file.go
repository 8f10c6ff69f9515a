package boxes

// A block's rows may be a few bytes each, and lie far apart in a file. So some ranks each read or write
// a long range of the array's bytes, a piece at a time, and trade each piece with the ranks whose blocks it holds.

// File divides the bytes of an array among the ranks that read or write them.
type File struct {
	// Shape is the array's, with the last axis counted in bytes.
	Shape []int
	Ranks int
	// Piece is the bytes of a read or write. Pieces start at its multiples, and the array's last may be up to twice as long.
	Piece int
}

// mostPartners bounds the ranks for each reader or writer, so that one rank does not serve a large job's small array alone.
const mostPartners = 1024

// NewFile chooses pieces of the given length, unless that would leave too few ranks with one.
func NewFile(shape []int, ranks, piece int) File {
	fewestPieces := (ranks + mostPartners - 1) / mostPartners
	return File{shape, ranks, max(min(piece, Whole(shape).Cells()/fewestPieces), 1)}
}

func (f File) pieces() int { return Whole(f.Shape).Cells() / f.Piece }

// firstPiece spreads the pieces evenly over the ranks, and so over the hosts, also if they are fewer.
func (f File) firstPiece(rank int) int {
	pieces := f.pieces()
	return pieces/f.Ranks*rank + (pieces%f.Ranks*rank+f.Ranks-1)/f.Ranks
}

func (f File) edge(piece int) int {
	if piece == f.pieces() {
		return Whole(f.Shape).Cells()
	}
	return piece * f.Piece
}

// Share returns the bytes that a rank reads or writes.
func (f File) Share(rank int) (from, to int) {
	return f.edge(f.firstPiece(rank)), f.edge(f.firstPiece(rank + 1))
}

// PieceOf returns the bytes that a rank reads or writes in a round. They are none once its share is done.
func (f File) PieceOf(rank, round int) (from, to int) {
	first, end := f.firstPiece(rank)+round, f.firstPiece(rank+1)
	return f.edge(min(first, end)), f.edge(min(first+1, end))
}

// Rounds returns the most pieces that a rank has.
func (f File) Rounds() int { return (f.pieces() + f.Ranks - 1) / f.Ranks }
