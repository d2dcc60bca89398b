// Smalljob imports only jobenv, so that a test can weigh it.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/runbridge/runbridge/jobenv"
)

func main() {
	task, err := jobenv.Load(context.Background(), nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, m := range task.Messages {
		var order struct{ Total int }
		if err := m.Decode(&order); err != nil {
			log.Fatal(err)
		}
		fmt.Println(m.ID, order.Total)
	}
}
