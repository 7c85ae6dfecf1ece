"""The few things that a test does in either browser. Playwright cannot drive a stock Firefox, and Marionette does."""

import time


class Driver:
    def text(self, selector):
        return self.evaluate("selector => document.querySelector(selector).innerText", selector)

    def wait(self, condition):
        deadline = time.monotonic() + 60
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return result


class Chromium(Driver):
    def __init__(self, browser):
        self.browser, self.tab = browser, None

    def fresh(self, address):
        """Open an address in a context that shares nothing with the last."""
        if self.tab:
            self.tab.close()
        self.tab = self.browser.new_page(offline=True)
        self.tab.goto(address)

    def goto(self, address):
        self.tab.goto(address)

    def reload(self):
        self.tab.reload()

    def back(self):
        self.tab.go_back()

    def evaluate(self, function, argument=None):
        return self.tab.evaluate(function, argument)

    def click(self, selector):
        self.tab.click(selector)

    def choose(self, identifier, label):
        self.tab.select_option(f"#{identifier}", label=label)

    def download(self, selector):
        with self.tab.expect_download() as saved:
            self.click(selector)
        return saved.value.path().read_bytes()


class Firefox(Driver):
    def __init__(self, client, downloads):
        self.client, self.downloads, self.first = client, downloads, client.current_window_handle

    def fresh(self, address):
        """Open an address in a private window. What the last one knew has gone with it."""
        if self.client.current_window_handle != self.first:
            self.client.close()
            self.client.switch_to_window(self.first)
        self.client.switch_to_window(self.client.open(type="window", private=True)["handle"])
        self.client.navigate(address)

    def goto(self, address):
        self.client.navigate(address)

    def reload(self):
        self.client.refresh()

    def back(self):
        self.client.go_back()

    def evaluate(self, function, argument=None):
        return self.client.execute_script(f"return ({function})(arguments[0])", [argument], sandbox=None)

    def click(self, selector):
        self.client.find_element("css selector", selector).click()

    def choose(self, identifier, label):
        self.client.find_element("xpath", f"//select[@id='{identifier}']/option[.='{label}']").click()

    def download(self, selector):
        before = set(self.downloads.iterdir())
        self.click(selector)

        def finished():
            new = set(self.downloads.iterdir()) - before
            return len(new) == 1 and (path := new.pop()).suffix != ".part" and path.read_bytes()

        return self.wait(finished)
