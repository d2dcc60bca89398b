package reader_test

import (
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/runbridge/runbridge/recordpub/reader"
)

func ExampleCSV_UnmarshalYAML() {
	var csv reader.CSV
	err := yaml.Unmarshal([]byte("sep: ';'\nskiprows: 2"), &csv)
	fmt.Println(csv.Sep, csv.SkipRows, err)

	fmt.Println(yaml.Unmarshal([]byte("sep: ';'\ndecimal: ';'"), &csv))
	// Output:
	// ; 2 <nil>
	// line 2: csv_dialect_parameters.decimal: want "." or ",", got ";"
}
