# make OUT=folder
#
# The drivers, the compilers and the libraries have a folder each, so that any can be left out or be the real one.
OUT ?= ../../target/stand-in
CXXFLAGS = -std=c++17 -O2 -fPIC -fno-semantic-interposition -fcf-protection=none -Wall -Wextra \
	-DSTAND_IN_HEADERS='"$(CURDIR)/include"'
CORE = $(OUT)/libstand-in.so
LINK = $(CXX) -shared -o $@ $< -L$(OUT) -lstand-in -Wl,-rpath,$(abspath $(OUT)),-soname,$(@F)

all: $(OUT)/driver/libcuda.so $(OUT)/driver/libamdhip64.so.7 \
	$(addprefix $(OUT)/compiler/,libnvrtc.so.13 libhiprtc.so.7 libamd_comgr.so.3) \
	$(addprefix $(OUT)/libraries/,libcublasLt.so.13 libcudnn.so.9 libcudnn_graph.so.9)

$(OUT)/objects/%.o: %.cpp core.h include/module.h Makefile
	mkdir -p $(@D) $(OUT)/driver $(OUT)/compiler $(OUT)/libraries
	$(CXX) $(CXXFLAGS) -c -o $@ $<

$(CORE): $(patsubst %.cpp,$(OUT)/objects/%.o,$(wildcard *.cpp))
	$(CXX) -shared -o $@ $^ -ldl -Wl,-z,nodelete

$(OUT)/driver/libcuda.so: $(OUT)/objects/faces/cuda.o $(CORE)
	$(LINK)

$(OUT)/driver/libamdhip64.so.7: $(OUT)/objects/faces/hip.o $(CORE)
	$(LINK)

$(OUT)/compiler/%: $(OUT)/objects/faces/compilers.o $(CORE)
	$(LINK)

$(OUT)/libraries/%: $(OUT)/objects/faces/libraries.o $(CORE) $(OUT)/driver/libcuda.so
	$(LINK) -L$(OUT)/driver -lcuda

.SECONDARY:
