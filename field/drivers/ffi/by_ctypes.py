import ctypes

libc = ctypes.CDLL("libc.so.6")
libc.strdup.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
for copy in [libc.strdup(b"x" * 4000) for _ in range(20_000)]:
    libc.free(copy)
print("done")
