#include "runtime/data/csv_numbers.h"
#include "runtime/data/csv_times.h"
#include "runtime/support/text_file.h"
#include "tests/support/catch.h"

#include <ctime>

namespace fh::test {
namespace {

using namespace std::string_literals;
using Strings = std::vector<std::string>;

std::vector<double> prices_in(const std::string& text) {
  const io::CsvTable table(text, "f.csv", {"prix €"});
  const size_t column = 0;
  const char mark = io::find_decimal_mark(table, {&column, 1});
  std::vector<double> values(table.rows());
  for (size_t row = 0; row < table.rows(); ++row)
    values[row] = io::parse_number(table.cell(row, 0), mark).value();
  return values;
}

Strings times_in(const Strings& cells, io::DateStyle style = io::DateStyle::unknown) {
  std::string text = "t;x\n";
  for (const std::string& cell : cells) text += cell + ";0\n";
  const io::CsvTable table(text, "f.csv", {"t"});
  io::TimeReader reader(table, 0, {.style = style});
  Strings written;
  for (size_t row = 0; row < table.rows(); ++row)
    written.push_back(reader.clock().standard_text(reader.read(row)));
  return written;
}

TEST_CASE("short texts decode, and an overlong form is not UTF-8") {
  CHECK(fh::io::as_utf8("café") == "café");
  CHECK(fh::io::as_utf8("caf\xE9") == "café");
  CHECK(fh::io::as_utf8("\xC0\xA9") == "À©");
  CHECK(fh::io::as_utf8("\x81\x80") == "\uFFFD€");
  CHECK(fh::io::decode_text(std::string("\xFE\xFF\0\xE9", 4), "a") == "é");
  CHECK(fh::io::decode_text("\xFF\xFE\x3D\xD8\x01\xDE", "a") == "😁");
  CHECK_THROWS_WITH(fh::io::decode_text("\xFF\xFE\x3D\xD8", "a"), "a is not valid UTF-16");
}

TEST_CASE("CSV is read however it was saved") {
  const std::string text = GENERATE(
      as<std::string>(), "id,prix €\na,1234.5\nb,-0.125\n", "\xEF\xBB\xBFprix €,id\r\n1234.5,a\r\n-.125,b",
      "id,prix €\ra,+1.2345E3\rb,−0.125\r", "sep=;\nid;prix €\na;1.234,5\nb;-0,125\n",
      "id;prix \x80\na;1\xA0"
      "234,5\nb;-0,125\n",
      "id\tPrix €\t\n\t 1234.5 \t\nb\t-0.125\t\n",
      "\"id\",\"prix €\"\n\"a,\"\"\nb\",\"1,234.5\"\nb, \"-0.125\"\n",
      "\"Sales, 5\" disks\nprix € by month\n\nid,prix €\n,\na,1234.5\n\nid,prix €\nb,-0.125\n,\n",
      "prix €\n1234,5\n-0,125\n", "id,prix €\na,\"$1,234.5\"\nb,($0.125)\n",
      "id;prix €\na;1.234,5 €\nb;-0,125 €\n",
      // These are R's, with the names of the rows, and pandas', with a header of two levels.
      "\"prix €\",\"n\"\n\"1\",1234.5,7\n\"2\",-0.125,8\n", "\"prix €\"\t\"n\"\n1\t1234.5\t7\n2\t-0.125\t8\n",
      "\"prix €\" \"n\"\n\"a\" 1234.5 7\n\"b\" -0.125 8\n",
      "Price,prix €\nTicker,XYZ\nDate,\n2024-01-01,1234.5\n2024-01-02,-0.125\n");
  CAPTURE(text);
  CHECK(prices_in(text) == std::vector{1234.5, -0.125});
}

TEST_CASE("CSV in UTF-16 is read") {
  CHECK(io::CsvTable("\xFF\xFE"
                     "a\0\t\0b\0\n\0"
                     "1\0\t\0"
                     "2\0"s,
                     "f.csv", {"b"})
            .cell(0, 0) == "2");
}

TEST_CASE("broken or ambiguous CSV is refused with its line, column and cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {" \n", "f.csv is empty"},
      {"PK\x03\x04", "save the sheet as CSV"},
      {"id,prix €\n", "line 1: no rows follow the header"},
      {"Title\nid,prix\n1,2\n", "line 2: the header has no column 'prix €'; the nearest names are 'prix'"},
      {"prix €,prix €\n1,2\n", "line 1: the header has the column 'prix €' twice"},
      {"id,prix €\n\"a\nb\",1\nc,1,5\n", "line 4, column 3: the row that begins 'c' has 3 cells"},
      {"id,prix €\na\n", "line 2, column 2: the row that begins 'a' has 1 cell"},
      {"id,prix €\na,\"1\nb,2\n", "line 2, column 2: a quote is opened and never closed"},
      {"id,prix €\n1,2,5\n2,3,5\n", "line 2, column 3: the row that begins '1' has 3 cells"},
      {"id\tprix €\na\t1.487\n", "'1.487' may hold a decimal mark or a thousands mark; set data.decimal"},
      {"id;prix €\na;7\nb;1.234\n",
       "line 3, column 2 ('prix €'): '1.234' may hold a decimal mark or a thousands"},
  }));
  CHECK_THROWS_WITH(prices_in(text), contains(message));
}

TEST_CASE("a header may lie on line 1,000 and have 100,000 columns, and past that the limit is named") {
  const std::string rows = "prix €\n7\n";
  CHECK(prices_in(std::string(999, '\n') + rows) == std::vector{7.0});
  CHECK_THROWS_WITH(prices_in(std::string(1000, '\n') + rows), contains("within the first 1,000 lines"));

  const auto of_width = [](size_t columns) {
    const std::string commas(columns - 1, ',');
    return "prix €" + commas + "\n7" + commas + "\n";
  };
  CHECK(prices_in(of_width(100'000)) == std::vector{7.0});
  CHECK_THROWS_WITH(prices_in(of_width(100'001)), contains("over the limit of 100,000 columns"));
}

TEST_CASE("the last row of a header of several levels names the first column, and a dot is an empty cell") {
  const io::CsvTable table("Price,Close\nTicker,XYZ\nDate,\n2024-01-01,4\n2024-01-02,.\n", "f.csv",
                           {"Date", "Close"});
  CHECK(table.cell(0, 0) == "2024-01-01");
  CHECK(io::is_missing(table.cell(1, 1)));
}

TEST_CASE("only a whole, finite number is a number") {
  for (const char* text :
       {"", ".", "-", "1.2.3", "1,23", "0,123", "1 2", "1e999", "inf", "0x10", "--1", "%", "$", "1e"})
    CHECK_FALSE(io::parse_number(text));
}

TEST_CASE("a spreadsheet's formats give the spreadsheet's values") {
  CHECK(io::parse_number("103.2%") == 1.032);
  CHECK(io::parse_number("-12,5 %", ',') == -0.125);
  for (const char* zero : {"$-", "$ -", "- €"}) CHECK(io::parse_number(zero) == 0);
}

TEST_CASE("a first or last row of totals is left out, and a row that only looks like one is kept") {
  const std::string header = "id,note,prix €\n", rows = "a,x,1\nb,x,2\nc,x,4\n";
  for (const std::string total : {"Total,x,7\n", "Yhteensä,,7\n", ",Grand Total,99\n"}) {
    CHECK(prices_in(std::string(header).append(rows).append(total)) == std::vector<double>{1, 2, 4});
    CHECK(prices_in(std::string(header).append(total).append(rows)) == std::vector<double>{1, 2, 4});
  }
  CHECK(io::CsvTable(header + rows + "Total,,7\n", "f.csv", {"id"}).notes() ==
        Strings{"f.csv, line 5 holds totals, and is left out"});
  for (const char* row : {"d,x,7\n", "Total,x,8\n", "d,,8\n"})
    CHECK(prices_in(header + rows + row).size() == 4);
  CHECK(io::CsvTable(header + rows + "Total,x,1\nTotal,x,\n", "f.csv", {"id"}).rows() == 5);
}

TEST_CASE("dates are read however they are spelled") {
  const std::string text = GENERATE(as<std::string>(), "2016-07-21 13:05", "2016/7/21 13:05:00.000",
                                    "21.07.2016 13:05", "21/07/16 13:05", "7/21/2016 1:05 PM",
                                    "21-Jul-16 13:05", "Thursday, July 21st, 2016 1:05pm", "20160721T13:05");
  CHECK(times_in({text}) == Strings{"2016-07-21 13:05:00"});
}

TEST_CASE("times keep their kind") {
  CHECK(times_in({"2024-03-31T01:00+01:00", "2024-03-31 03:00:00.25+0200"}) ==
        Strings{"2024-03-31 00:00:00Z", "2024-03-31 01:00:00.250000Z"});
  CHECK(times_in({"20240228", "20240229"}) == Strings{"2024-02-28", "2024-02-29"});
  CHECK(times_in({"Jan 2024", "2024-02"}) == Strings{"2024-01-01", "2024-02-01"});
  CHECK(times_in({"2024-01-31", "2024-02-29"}) == Strings{"2024-01-31", "2024-02-29"});
  CHECK(times_in({"1700000000000000001", "-5"}) == Strings{"1700000000000000001", "-5"});
  CHECK(times_in({"42552", "42552,04166667"}, io::DateStyle::serial) ==
        Strings{"2016-07-01", "2016-07-01 01:00:00"});
  CHECK(times_in({"0,25", "1"}) == Strings{"0.25", "1"});
}

TEST_CASE("only the seconds of a time may have a fraction") {
  CHECK(times_in({"31.3.2024 13.00"}) == Strings{"2024-03-31 13:00:00"});
  for (const char* text : {"31.3.2024 13.30", "2024-03-31 13:30.5"})
    CHECK_THROWS_WITH(times_in({text}), contains("is not a date such as"));
}

TEST_CASE("periods and short years are read") {
  CHECK(times_in({"1970Q1", "Q2 1970", "1970-W02", "1970M03"}) ==
        Strings{"1970-01-01", "1970-04-01", "1970-01-05", "1970-03-01"});
  CHECK(times_in({"Dec-99", "Jan-00"}) == Strings{"1999-12-01", "2000-01-01"});
  CHECK(times_in({"31.12.65", "31.12.68", "31.12.72"}) == Strings{"1965-12-31", "1968-12-31", "1972-12-31"});
  CHECK(times_in({"202312", "202401"}) == Strings{"2023-12-01", "2024-01-01"});
  CHECK(times_in({"202312", "202313"}) == Strings{"202312", "202313"});
  CHECK_THROWS_WITH(times_in({"Jan-30", "Jan-31"}), contains("'Jan-31' may be a day with no year"));
}

TEST_CASE("a date that can be read in two ways is settled by the others, or refused") {
  CHECK(times_in({"01/02/2024", "13/02/2024"}) == Strings{"2024-02-01", "2024-02-13"});
  CHECK(times_in({"01/02/2024", "01/13/2024"}) == Strings{"2024-01-02", "2024-01-13"});
  CHECK(times_in({"01/02/2024"}, io::DateStyle::month_first) == Strings{"2024-01-02"});
  CHECK_THROWS_WITH(times_in({"01/01/2024", "01/02/2024"}),
                    contains("line 3, column 1 ('t'): '01/02/2024' may begin"));
  CHECK_THROWS_WITH(times_in({"2023-02-28", "2023-02-29"}),
                    contains("line 3, column 1 ('t'): '2023-02-29' is not a date"));
}

TEST_CASE("all columns of the widest file are found quickly, also in another case") {
  std::string header, row;
  Strings wanted;
  for (int column = 0; column < 100'000; ++column) {
    header += (column == 0 ? "Sensor" : ",Sensor") + std::to_string(column);
    row += (column == 0 ? "" : ",") + std::to_string(column);
    wanted.push_back("sensor" + std::to_string(99'999 - column));
  }
  const std::clock_t start = std::clock();
  const io::CsvTable table(header + "\n" + row + "\n", "f.csv", wanted);
  CHECK(std::clock() - start < 20 * CLOCKS_PER_SEC);
  CHECK(table.cell(0, 0) == "99999");
  CHECK(table.cell(0, 99'999) == "0");
}

TEST_CASE("stray quotes do not make the search for the header slow") {
  std::string text;
  for (int line = 0; line < 50'000; ++line) text += "\",\"\n";
  const std::clock_t start = std::clock();
  CHECK_THROWS_WITH(prices_in(text + "\""), contains("the header has no column"));
  CHECK(std::clock() - start < 5 * CLOCKS_PER_SEC);
}

} // namespace
} // namespace fh::test
