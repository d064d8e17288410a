require "fiddle"

libc = Fiddle.dlopen("libc.so.6")
strdup = Fiddle::Function.new(libc["strdup"], [Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOIDP)
free = Fiddle::Function.new(libc["free"], [Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOID)
original = "x" * 4000
Array.new(20_000) { strdup.call(original) }.each { |copy| free.call(copy) }
puts "done"
