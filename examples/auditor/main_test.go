package main

func Example() {
	main()
	// Output:
	// read_file {"file_path":"/app.conf"} ran
	// read_file {"file_path":"/secrets/token"} was refused
	// write_file {"file_path":"/app.conf","content":"debug = false"} was refused
	// /app.conf still says: debug = true
}
