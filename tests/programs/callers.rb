# Keeps strings on four paths, and prints the stack that Ruby sees on each.
require "zlib"
KEPT, TEXT = [], "x" * 1_000_000

def noted(value)
  puts caller_locations.map { |frame| "#{File.basename(frame.path)}:#{frame.lineno}" }.uniq * " "
  value
end

def join
  KEPT << "#{noted(1)} and #{TEXT}"
end

def compress
  KEPT << Zlib::Deflate.new(noted(6))
end

def render
  eval("KEPT << TEXT * noted(2)", binding, "page.erb", 70)
end

5.times do
  join
  compress
  render
  Thread.new { KEPT << TEXT * noted(2) }.join
end
puts "ready"
$stdout.flush
$stdin.read
