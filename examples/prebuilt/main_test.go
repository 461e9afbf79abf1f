package main

func Example() {
	main()
	// Output:
	// support → billing asks to call refund {"number":7}
	// Order 7 is refunded.
}
