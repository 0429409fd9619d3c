// The matrix instructions, emulated with wave_exchange. This follows target.h and precedes common.h.
