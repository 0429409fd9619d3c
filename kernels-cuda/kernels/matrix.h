// The matrix instructions. This follows target.h and precedes common.h.
