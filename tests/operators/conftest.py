def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.stats.get("passed", [])
    calls = sum(dict(report.user_properties).get("calls", 0) for report in reports)
    terminalreporter.write_line(f"{calls} calls matched")
