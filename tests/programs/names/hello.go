// Never run: the tests map it and ask for the names of its addresses.
package main

type cart struct{ total int }

//go:noinline
func (c *cart) add(price int) { c.total += price }

func main() { new(cart).add(1) }
