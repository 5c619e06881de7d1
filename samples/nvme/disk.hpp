#pragma once

#include <adverb/adverb.hpp>

#include <cstdint>
#include <string>

#include "nvme/io_command.hpp"

namespace nvme {

/// The file or block device that is exported.
class disk {
 public:
  /// A block device is opened exclusively for writing, so that fails if the device is mounted here.
  /// Errors: any error of opening the file; invalid_argument, for another kind of file or one that
  /// is smaller than a block.
  static adverb::result<disk> open(const std::string& path, bool read_only);

  [[nodiscard]] const disk_shape& shape() const noexcept { return shape_; }
  /// Opens the same file again, even if it has been renamed or deleted.
  [[nodiscard]] adverb::result<adverb::file_descriptor> reopen() const;

 private:
  disk(adverb::file_descriptor file, disk_shape shape) : file_(std::move(file)), shape_(shape) {}

  adverb::file_descriptor file_;
  disk_shape shape_;
};

/// One reactor's access to the disk.
///
/// Linux reports a failed writeback to only one `fsync` of each open file, and then treats the lost
/// pages as clean. So each reactor opens the file separately, runs one `fsync` at a time, and
/// remembers a failure.
class disk_access {
 public:
  /// Throws `adverb::exception`.
  explicit disk_access(const disk& whole) : file_(whole.reopen().value()), shape_(whole.shape()) {}

  [[nodiscard]] int fd() const noexcept { return file_.get(); }
  [[nodiscard]] const disk_shape& shape() const noexcept { return shape_; }

  /// Waits until all data that any reactor wrote before the call is on the device. Concurrent calls
  /// share an `fsync`. After an `fsync` has failed, every later call fails too.
  adverb::task<adverb::result<void>> sync();

 private:
  adverb::file_descriptor file_;
  disk_shape shape_;
  adverb::mutex syncing_;
  /// The serial numbers of the last `fsync` that began, and of the last one that ran to its end.
  std::uint64_t last_begun_ = 0;
  std::uint64_t last_ended_ = 0;
  adverb::result<void> health_;
};

}  // namespace nvme
