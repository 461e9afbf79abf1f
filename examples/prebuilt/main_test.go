package main

func Example() {
	main()
	// Output:
	// The agent asks: Refund order 8 too? [Yes No]
	// Billing reports: Refunded the orders [7 8]
	// Both are refunded.
}
