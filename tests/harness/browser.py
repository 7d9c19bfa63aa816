"""Debian's Chromium, headless and cut off from the network."""
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def chromium(directory):
    """A Selenium driver for a `with` block. Its profile goes under `directory`."""
    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
                 "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                 "--remote-debugging-pipe", "--window-size=1440,1000",
                 f"--user-data-dir={directory}/browser"):
        options.add_argument(flag)
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
