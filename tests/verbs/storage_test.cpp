#include <fcntl.h>

#include "support/connection.hpp"

namespace adverb::test {
namespace {

CONFORMANCE_CASE("a block goes from disk to the wire and back to disk, with O_DIRECT") {
  // The VM's disk is a file system in memory.
  const file_descriptor disk{
      ::open(in_vm() ? "/dev/shm" : ".", O_TMPFILE | O_RDWR | O_DIRECT, 0600)};
  REQUIRE(disk);
  connection link = co_await connected(mib);
  fill(link.target.bytes(), 1);
  must(co_await write_at(disk.get(), link.target.bytes(), 0));
  fill(link.target.bytes(), 2);

  const std::size_t count = must(co_await read_at(disk.get(), link.target.bytes(), 0));
  CHECK(count == mib);
  must(co_await link.client.read(link.local, link.remote));
  must(co_await write_at(disk.get(), link.local.bytes(), mib));
  must(co_await adverb::fsync(disk.get()));
  must(co_await read_at(disk.get(), link.target.slice(0, 4 * kib).bytes(), mib));
  CHECK(holds(link.local.bytes(), 1));
  CHECK(holds(link.target.bytes(), 1));
}

}  // namespace
}  // namespace adverb::test
