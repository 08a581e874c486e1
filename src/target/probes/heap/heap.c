typedef int heap_probe;
