package main

func Example() {
	main()
	// Output:
	// {Team:billing Priority:3} after 1 mistake
}
