package main

func Example() {
	main()
	// Output:
	// isolated: Which release?
	// fork: Release v2.4 is out.
}
