# A Sidekiq job. Run as a program, it answers the one request of driver_test.go, to queue jobs.
require "json"
require "sidekiq"

Redis.silence_deprecations = true # Of calls that Sidekiq makes for every job.

class Record
  include Sidekiq::Worker

  def perform(number)
    Sidekiq.redis { |store| store.sadd("done", [number]) }
  end
end

if $PROGRAM_NAME == __FILE__
  _, count = JSON.parse($stdin.gets)
  queued = (1..Integer(count)).count { |number| Record.perform_async(number) }
  puts JSON.generate(result: [queued.to_s])
end
