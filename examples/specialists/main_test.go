package main

func Example() {
	main()
	// Output:
	// The 09:30 arrives at 12:20.
	// A room by the river costs 85.
	// Expect rain after noon.
	// model calls: 8 in all, 2 by trains
}
