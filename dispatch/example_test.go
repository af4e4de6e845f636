package dispatch_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"k8s.io/client-go/rest"

	"github.com/sandbox-identity/sandbox-identity/dispatch"
)

// These need a cluster, so go test only compiles them. The program in examples/queue is run against one.

var client *dispatch.Client

func ask(context.Context, string) error { return nil }

func Example() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	client, err := dispatch.New(config, dispatch.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	request := dispatch.Request{Namespace: "agents", Pod: "sb-1", Actor: "bob", MessageID: "m42"}
	err = client.Turn(context.Background(), request, func(ctx context.Context, bound *dispatch.Binding) error {
		return ask(ctx, bound.Prompt+"\n\nPlease fix the build.")
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleClient_Bind() {
	bound, err := client.Bind(context.Background(), dispatch.Request{Namespace: "agents", Pod: "sb-1", Actor: "bob"})
	switch {
	case err == nil:
		fmt.Println("deliver to the pod", bound.PodUID)
	case errors.Is(err, dispatch.ErrSuperseded):
		fmt.Println("another dispatcher has the sandbox")
	case errors.Is(err, dispatch.ErrReplaced):
		fmt.Println("the pod is a new one, and has forgotten the conversation")
	default:
		fmt.Println(err)
	}
}

func ExampleClient_Connect() {
	connection, err := client.Connect(context.Background(), dispatch.ConnectRequest{Actor: "carol", Provider: "github"})
	if err != nil {
		log.Fatal(err)
	}
	if link := connection.Link; link != nil {
		fmt.Println("in a private message to carol:", link.URL, link.UserCode)
	}
	if connection, err = client.AwaitConnected(context.Background(), connection); err != nil {
		log.Fatal(err)
	}
	fmt.Println("carol is", connection.Account)
}
