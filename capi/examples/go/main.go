// Reads a handwritten digit through cgo: go run main.go examples/digits/model.onnx
package main

// #cgo pkg-config: sardonyx
// #include <sardonyx.h>
// #include <stdlib.h>
import "C"

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"unsafe"
)

var seven = [64]float32{
	0, 0, 2, 13, 16, 9, 0, 0, 0, 0, 12, 12, 7, 16, 3, 0, 0, 1, 14, 3, 0, 16, 4, 0, 0, 0, 0, 4, 10, 16, 6, 0,
	0, 0, 0, 13, 16, 16, 9, 0, 0, 0, 0, 5, 13, 1, 0, 0, 0, 0, 0, 11, 9, 0, 0, 0, 0, 0, 1, 16, 4, 0, 0, 0,
}

func check(status C.sardonyx_status) {
	if status != C.SARDONYX_OK {
		log.Fatal(C.GoString(C.sardonyx_last_error()))
	}
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: main MODEL")
	}
	// The last error is the thread's, so the goroutine must stay on one.
	runtime.LockOSThread()
	path, inputName, outputName := C.CString(os.Args[1]), C.CString("image"), C.CString("probabilities")
	for _, text := range []*C.char{path, inputName, outputName} {
		defer C.free(unsafe.Pointer(text))
	}

	var session *C.sardonyx_session
	check(C.sardonyx_session_open(path, nil, &session))
	defer C.sardonyx_session_destroy(session)

	var shape *C.sardonyx_shape
	lengths := []C.size_t{1, 8, 8}
	check(C.sardonyx_shape_create(C.SARDONYX_F32, &lengths[0], 3, &shape))
	defer C.sardonyx_shape_destroy(shape)

	// C may not keep a pointer to Go's memory, so the elements are copied rather than wrapped.
	var image, output *C.sardonyx_tensor
	check(C.sardonyx_tensor_create(shape, unsafe.Pointer(&seven[0]), C.size_t(unsafe.Sizeof(seven)), &image))
	defer C.sardonyx_tensor_destroy(image)

	var inputs, outputs *C.sardonyx_values
	check(C.sardonyx_values_create(&inputs))
	defer C.sardonyx_values_destroy(inputs)
	check(C.sardonyx_values_set(inputs, inputName, image))
	check(C.sardonyx_session_run(session, inputs, nil, &outputs))
	defer C.sardonyx_values_destroy(outputs)

	var data unsafe.Pointer
	check(C.sardonyx_values_get(outputs, outputName, &output))
	defer C.sardonyx_tensor_destroy(output)
	check(C.sardonyx_tensor_data(output, &data))
	probabilities, best := unsafe.Slice((*float32)(data), 10), 0
	for digit, probability := range probabilities {
		if probability > probabilities[best] {
			best = digit
		}
	}
	fmt.Println(best)
}
