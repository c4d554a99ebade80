// Reads the .npy files that numpy.save writes.
#pragma once

#include <pterun/pterun.h>

#include <fstream>
#include <map>
#include <sstream>

inline pterun::Tensor ReadNpy(const std::string& path) {
  const auto refuse = [&](const std::string& why) { return std::runtime_error(path + " " + why); };
  std::ifstream file(path, std::ios::binary);
  if (!file) throw refuse("cannot be read");

  // The magic, version 1.0, and the length of the header: a Python dict.
  std::string start(10, '\0');
  file.read(start.data(), 10);
  if (start.compare(0, 7, "\x93NUMPY\1") != 0) throw refuse("is not a .npy file of version 1");
  std::string header(uint8_t(start[8]) + 256 * uint8_t(start[9]), '\0');
  file.read(header.data(), header.size());
  const auto field = [&](const std::string& opening, char closing) {
    const size_t at = header.find(opening);
    if (at == header.npos) throw refuse("has a damaged header");
    const std::string rest = header.substr(at + opening.size());
    return rest.substr(0, rest.find(closing));
  };

  const std::map<std::string, pterun_dtype> dtypes = {
      {"|b1", PTERUN_BOOL},    {"|u1", PTERUN_UINT8},     {"|i1", PTERUN_INT8},
      {"<u2", PTERUN_UINT16},  {"<i2", PTERUN_INT16},     {"<i4", PTERUN_INT32},
      {"<i8", PTERUN_INT64},   {"<f2", PTERUN_FLOAT16},   {"<f4", PTERUN_FLOAT32},
      {"<f8", PTERUN_FLOAT64}, {"<c8", PTERUN_COMPLEX64}, {"<c16", PTERUN_COMPLEX128},
  };
  const auto dtype = dtypes.find(field("'descr': '", '\''));
  if (dtype == dtypes.end()) throw refuse("has the dtype " + field("'descr': '", '\''));

  pterun::Tensor::Shape sizes;
  std::istringstream shape(field("'shape': (", ')'));
  for (int64_t size; shape >> size; shape.ignore()) sizes.push_back(size);

  const std::streamoff first = file.tellg(), end = file.seekg(0, std::ios::end).tellg();
  if (!file || size_t(end - first) < pterun::Tensor(nullptr, dtype->second, sizes).nbytes()) {
    throw refuse("is cut off");
  }
  const pterun::Tensor stored = pterun::Tensor::zeros(dtype->second, sizes);
  file.seekg(first).read(static_cast<char*>(stored.data()), stored.nbytes());
  if (field("'fortran_order': ", ',') != "True" || sizes.size() < 2) return stored;

  pterun::Tensor::Shape strides{1};
  while (strides.size() < sizes.size())
    strides.push_back(strides.back() * sizes[strides.size() - 1]);
  const pterun::Tensor rows = pterun::Tensor::zeros(stored.dtype(), sizes);
  const pterun::Tensor columns(stored.data(), stored.dtype(), sizes, strides);
  pterun::check(pterun_tensor_copy(&rows.get(), &columns.get()));
  return rows;
}
