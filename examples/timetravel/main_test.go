package main

func Example() {
	main()
	// Output:
	// billed 180
	// with a larger discount, billed 150
	// both branches, newest first:
	//   step 3 (step): discount 25, bill 150, next []
	//   step 2 (update): discount 25, bill 0, next [charge]
	//   step 2 (step): discount 10, bill 180, next []
	//   step 1 (step): discount 10, bill 0, next [charge]
	//   step 0 (input): discount 0, bill 0, next [offer]
}
