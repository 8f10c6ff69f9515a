package checkpointfile

import (
	"errors"
	"io"
	"slices"
)

// Item is an item in a file.
type Item struct {
	Name    string
	Element Element
	// Length counts elements, which for an Encoded and a PerRank are bytes.
	Length int64
	// Single says that the item is one value, which every rank loads whole.
	Single bool
	// Shape is a Block's, or holds the number of ranks of a PerRank.
	Shape    []int
	Checksum uint32
	// The data starts at Offset in the file, and Padding zeros lie before it.
	Offset, Padding int64
}

// Bytes returns the size of the data.
func (item Item) Bytes() int64 { return item.Length * item.Element.Bytes }

// Count returns the length that users see, which is 1 for a single value and the number of ranks for a PerRank.
func (item Item) Count() int64 {
	switch {
	case item.Single:
		return 1
	case item.Element.Code == PerRankCode:
		return int64(item.Shape[0])
	}
	return item.Length
}

// ReadAt fills data from a file whose size has been verified, so an early end is ErrDamaged.
func ReadAt(file io.ReaderAt, data []byte, offset int64) error {
	_, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		return Damaged("it was cut short while it was being read")
	}
	return err
}

// WrongChecksum is the error for data whose Sum is not the item's Checksum.
func (item Item) WrongChecksum() error {
	return Damaged("%q is damaged: the checksum is wrong", item.Name)
}

// VerifyPadding checks the bytes before the item, which no checksum covers.
func (item Item) VerifyPadding(file io.ReaderAt) error {
	if item.Padding == 0 {
		return nil
	}
	padding := make([]byte, item.Padding)
	err := ReadAt(file, padding, item.Offset-item.Padding)
	if err == nil && slices.Max(padding) != 0 {
		return Damaged("the padding before %q is damaged", item.Name)
	}
	return err
}

const (
	alignedVersion = 4
	cacheLine      = 64
	page           = 4 << 10
	// StripeBytes is what large items are aligned to.
	StripeBytes = 1 << 20
)

// paddingBefore aligns an item of so many bytes that could start at offset. Larger items get larger steps, so little is wasted.
func paddingBefore(offset, bytes int64) int64 {
	switch {
	case bytes == 0:
		return 0
	case bytes < page:
		return -offset & (cacheLine - 1)
	case bytes < 16*StripeBytes:
		return -offset & (page - 1)
	}
	return -offset & (StripeBytes - 1)
}

// LayOut gives the items their places in a file of the newest version, and returns the file's size.
func LayOut(items []Item) int64 {
	end := int64(len(EncodeHeader(items)))
	for i := range items {
		item := &items[i]
		item.Padding = paddingBefore(end, item.Bytes())
		item.Offset = end + item.Padding
		end = item.Offset + item.Bytes()
	}
	return end
}
