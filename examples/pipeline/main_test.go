package main

func Example() {
	main()
	// Output:
	// paused at review: spend 890?
	// done: bought for 890
}
