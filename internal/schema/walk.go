package schema

// eachSchema calls visit for a parsed schema and for every schema inside it. It
// does not enter data, such as a default, and takes no property's name for a keyword.
func eachSchema(value any, visit func(object)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachSchema(item, visit)
		}
	case object:
		visit(value)
		for keyword, member := range value {
			switch keyword {
			case "const", "default", "enum", "examples":
			case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
				named, _ := member.(object)
				for _, s := range named {
					eachSchema(s, visit)
				}
			default:
				eachSchema(member, visit)
			}
		}
	}
}
