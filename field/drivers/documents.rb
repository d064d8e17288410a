# Threads document and compress Ruby's own library, while others start, fail and are killed, right
# through a compaction, a fork and the shutdown.
%w[json rdoc zlib].each { |name| require name }
RDOC = Mutex.new # its headings share one formatter

def digest(file)
  text = Zlib.inflate(Zlib.deflate(File.read(file)))
  RubyVM::InstructionSequence.compile(text)
  JSON.parse(JSON.generate(text.lines))
  copies = Fiber.new { loop { Fiber.yield text * 2 } }
  5.times { copies.resume }
  comments = text.scan(/^ *# ?(.*\n)/).first(30).join
  RDOC.synchronize { RDoc::Markup::ToHtml.new(RDoc::Options.new).convert(comments) }
end

Thread.report_on_exception = false
Thread.new do
  loop do
    doomed = Thread.new { sleep rand / 25; raise "x" * 2000 }
    sleep 0.02
    doomed.kill
  end
end
files = %w[find delegate erb open3 pp tempfile timeout tmpdir].map do |name|
  File.join(RbConfig::CONFIG["rubylibdir"], "#{name}.rb")
end
files.each_slice(3).map { |some| Thread.new { some.each { |file| digest(file) } } }.each(&:join)
GC.compact
Process.wait(fork { digest(files[0]) })
exit $?.success?
