# make OUT=folder
#
# The drivers and the compilers have a folder each, so that either can be paired with the real other.
OUT ?= ../../target/stand-in
CXXFLAGS = -std=c++17 -O2 -fPIC -fno-semantic-interposition -fcf-protection=none -Wall -Wextra \
	-DSTAND_IN_HEADERS='"$(CURDIR)/include"'
CORE = $(OUT)/libstand-in.so
LINK = $(CXX) -shared -o $@ $< -L$(OUT) -lstand-in -Wl,-rpath,$(abspath $(OUT)),-soname,$(@F)

all: $(OUT)/driver/libcuda.so $(OUT)/driver/libamdhip64.so.7 \
	$(addprefix $(OUT)/compiler/,libnvrtc.so libhiprtc.so.7 libamd_comgr.so.3)

$(OUT)/objects/%.o: %.cpp core.h include/module.h Makefile
	mkdir -p $(@D) $(OUT)/driver $(OUT)/compiler
	$(CXX) $(CXXFLAGS) -c -o $@ $<

$(CORE): $(patsubst %.cpp,$(OUT)/objects/%.o,$(wildcard *.cpp))
	$(CXX) -shared -o $@ $^ -ldl -Wl,-z,nodelete

$(OUT)/driver/libcuda.so: $(OUT)/objects/faces/cuda.o $(CORE)
	$(LINK)

$(OUT)/driver/libamdhip64.so.7: $(OUT)/objects/faces/hip.o $(CORE)
	$(LINK)

$(OUT)/compiler/%: $(OUT)/objects/faces/compilers.o $(CORE)
	$(LINK)

.SECONDARY:
