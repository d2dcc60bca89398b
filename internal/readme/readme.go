// Package readme holds the README's snippets, so that they are compiled.
package readme
