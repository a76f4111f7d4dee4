"""An inverted index that finds candidate pairs of sparse rows. It only ever rules pairs out."""
