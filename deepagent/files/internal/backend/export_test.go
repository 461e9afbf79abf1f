package backend

var KeysFrom = &keysFrom
