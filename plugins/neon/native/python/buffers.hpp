// What running native code from Python takes: arrays as buffers, the GIL, and faults.
#pragma once

#include <chrono>
#include <thread>

#include "program/program.hpp"
#include "python/binding.hpp"

namespace opdock {

/// Lets other Python threads run meanwhile.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // Python is exiting, and ends this daemon thread by unwinding it, which would abort the
      // process. Waiting for the end instead is what Python itself does from 3.14 on.
      for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
    }
  }

 private:
  PyThreadState* state_;
};

/// What a kernel found wrong with the values of an input. Python sees an opdock.InputError.
struct FaultError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void throw_if_fault(Status status) {
  if (!status.ok()) throw FaultError(status.reason());
}

inline Buffer borrow(py::handle object) {
  if (!py::isinstance<py::array>(object)) throw py::type_error("a buffer must be a NumPy array");
  const auto array = py::reinterpret_borrow<py::array>(object);
  if (!(array.flags() & py::array::c_style)) throw std::invalid_argument("a buffer has gaps");
  if (array.dtype().flags() & 1) throw std::invalid_argument("a buffer holds Python objects");
  return {static_cast<std::byte*>(const_cast<void*>(array.data())), array.nbytes(),
          array.writeable()};
}

}  // namespace opdock
