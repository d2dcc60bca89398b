package format_test

import (
	"errors"
	"fmt"
	"log"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/format"
)

func Example() {
	mapping, err := format.Compile(format.Spec{
		{Source: "Id", Name: "id"},
		{Source: "Salary", Name: "salary", Conversions: []format.Conversion{{Type: "numeric"}}},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	record, err := mapping.Apply([]byte(`{"Id": "007", "Salary": "1.234,50", "Age": 45}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(record))
	// Output: {"id":"007","salary":1234.5}
}

func ExampleSpec_UnmarshalYAML() {
	var spec format.Spec
	err := yaml.Unmarshal([]byte(`
action: {name: to_do}
employee:
  subfields:
    first_and_last_name: {name: full_name, conversion: {type: lowercase}}
`), &spec)
	if err != nil {
		log.Fatal(err)
	}
	mapping, err := format.Compile(spec, nil)
	if err != nil {
		log.Fatal(err)
	}
	record, err := mapping.Apply([]byte(`{"action":"add","employee":{"first_and_last_name":"John Doe","age":45}}`))
	fmt.Println(mapping.Fields(), string(record), err)
	// Output: [to_do full_name] {"to_do":"add","full_name":"john doe"} <nil>
}

func ExampleFunc() {
	domain := func(value any, _ string) (any, error) {
		address, _ := value.(string)
		if _, domain, ok := strings.Cut(address, "@"); ok {
			return domain, nil
		}
		return nil, errors.New("not an email address")
	}
	mapping, err := format.Compile(format.Spec{
		{Source: "email", Name: "company", Conversions: []format.Conversion{{Type: "domain"}}},
	}, &format.Options{Conversions: map[string]format.Func{"domain": domain}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mapping.ApplyMap(map[string]any{"email": "ann@example.com"}))
	// Output: map[company:example.com] <nil>
}

func ExampleFieldError() {
	mapping, err := format.Compile(format.Spec{
		{Source: "hired", Conversions: []format.Conversion{{Type: "datetime"}}},
	}, nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = mapping.Apply([]byte(`{"hired": "03/04/2021"}`))
	if bad, ok := errors.AsType[*format.FieldError](err); ok {
		fmt.Println(bad.Field+":", bad.Reason)
	}
	// Output: hired: "03/04/2021" could have the day or the month first: set day_first or input_format
}
