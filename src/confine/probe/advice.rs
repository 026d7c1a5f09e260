//! How to mend a system that cannot confine, in the terms of its distribution.

use super::Unsupported;

/// Who built the kernel. In a container that is the host's distribution, and not the image's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Distribution {
    Wsl,
    DockerDesktop,
    RaspberryPi,
    Ubuntu,
    Debian,
    AmazonLinux,
    RedHat,
    Other,
}

impl Distribution {
    /// By the text of `/proc/version`, which also names the compiler, and so its distribution.
    fn of(version: &str) -> Self {
        let marks = [
            ("microsoft", Self::Wsl),
            ("linuxkit", Self::DockerDesktop),
            ("raspberrypi", Self::RaspberryPi),
            ("amzn", Self::AmazonLinux),
            ("red hat", Self::RedHat),
            ("ubuntu", Self::Ubuntu),
            ("debian", Self::Debian),
        ];
        let version = version.to_lowercase();
        marks.into_iter().find(|(mark, _)| version.contains(mark)).map_or(Self::Other, |it| it.1)
    }

    fn newer_kernel(self) -> &'static str {
        match self {
            Self::Wsl => "run `wsl --update` in Windows",
            Self::DockerDesktop => "update Docker Desktop",
            Self::Ubuntu => {
                "use Ubuntu 24.04, or on 22.04 run `sudo apt install linux-generic-hwe-22.04` and \
                 reboot"
            }
            Self::Debian => "use Debian 12 or later",
            Self::AmazonLinux => "use Amazon Linux 2023",
            Self::RedHat => "use Fedora, or release 10 of RHEL or of one of its rebuilds",
            Self::RaspberryPi | Self::Other => {
                "use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK"
            }
        }
    }

    fn add_boot_option(self, option: &str) -> String {
        match self {
            Self::Wsl | Self::DockerDesktop => self.newer_kernel().to_owned(),
            Self::RaspberryPi => {
                format!("add `{option}` to /boot/firmware/cmdline.txt, and reboot")
            }
            Self::Ubuntu | Self::Debian => format!(
                "add `{option}` to GRUB_CMDLINE_LINUX in /etc/default/grub, run `sudo update-grub`, \
                 and reboot"
            ),
            Self::AmazonLinux | Self::RedHat => {
                format!("run `sudo grubby --update-kernel=ALL --args={option}`, and reboot")
            }
            Self::Other => format!("boot with the option `{option}`"),
        }
    }
}

/// `modules` lists the security modules that run, if that is known.
pub(super) fn fix(cause: Unsupported, kernel_version: &str, modules: &str) -> String {
    let distribution = Distribution::of(kernel_version);
    let words = match cause {
        Unsupported::Processor => "run the agent as a guest, or in its host's own sandbox",
        Unsupported::Kernel => distribution.newer_kernel(),
        Unsupported::LandlockOff => {
            let others = Some(modules.trim()).filter(|modules| !modules.is_empty());
            let others = others.unwrap_or("<the list in /sys/kernel/security/lsm>");
            return distribution.add_boot_option(&format!("lsm=landlock,{others}"));
        }
        Unsupported::Refused(_) => {
            "allow that call, as the default profiles of current Docker and Podman do"
        }
        Unsupported::Proc => "mount /proc for this container or PID namespace",
        Unsupported::Yama => {
            "set `kernel.yama.ptrace_scope = 1` in /etc/sysctl.d/99-myclaw.conf, and reboot"
        }
        Unsupported::Supervised if distribution == Distribution::Wsl => {
            "start the agent outside any sandbox, set `networkingMode=NAT` in Windows' .wslconfig, \
             and run `wsl --shutdown`"
        }
        Unsupported::Supervised => "start the agent outside that sandbox",
    };
    words.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fix_is_that_of_the_kernels_own_distribution() {
        use Unsupported::{Kernel, LandlockOff, Supervised};
        let wsl = "5.15.167.4-microsoft-standard-WSL2 (gcc (Ubuntu 11.2.0))";
        for (cause, version, part) in [
            (Kernel, "5.15.0-91-generic (gcc (Ubuntu 11.4.0))", "linux-generic-hwe-22.04"),
            (Kernel, wsl, "wsl --update"),
            (Supervised, wsl, "networkingMode=NAT"),
            (LandlockOff, "6.8.5-301.fc40 (gcc (Red Hat 14.0.1))", "--args=lsm=landlock,yama`"),
            (LandlockOff, "6.1.0-18-amd64 (gcc-12 (Debian 12.2.0-14))", "update-grub"),
            (LandlockOff, "", "the option `lsm=landlock,yama`"),
        ] {
            let fix = fix(cause, version, "yama\n");
            assert!(fix.contains(part), "{version}: {fix}");
        }
    }
}
